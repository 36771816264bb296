"""Pictures: a graph as DOT, DOT as SVG, PNG or PDF, and the page that steps through either view."""
