"""What traced Python code depends on, apart from its arguments.

A trace replaces Python code, so it is valid only while all that the code can reach is unchanged.
`monitor` observes the running code and reports each name that it is about to use. `reachability`
follows those names to objects. `conditions` turns the objects into one test, and `generators`
detects random draws. `native_code` lists the compiled code whose effects are known.
"""
