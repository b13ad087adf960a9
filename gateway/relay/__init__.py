"""One request's way, on every route: admit, encode, mask, send, decode, apply the rules, settle."""
