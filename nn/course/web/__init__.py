"""The app. `api.handle_request` implements it, and `server` and `export` are its two hosts."""
