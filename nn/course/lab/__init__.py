"""Finding the bug in code that a student wrote: a network, or an autograd engine."""
