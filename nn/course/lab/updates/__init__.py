"""`check_update`: checking one step of any program from its weights before and after."""
