"""`check_autograd`: testing an autograd engine that a student wrote."""
