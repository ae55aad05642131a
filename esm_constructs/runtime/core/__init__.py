"""Lambda's pollers as policy: facts in, decisions out. No I/O, no threads, no real clock."""
