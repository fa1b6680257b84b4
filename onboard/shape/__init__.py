"""Motion from Structure: a known shape among point tracks."""
