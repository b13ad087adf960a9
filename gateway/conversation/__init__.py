"""The form between a client's API and a back end's: requests, events and usage, in the shape of Messages."""
