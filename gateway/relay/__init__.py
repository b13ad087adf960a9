"""One request's way: admit, route, translate, mask, send, restore, settle. Both dialects take it."""
