"""From the arguments of a call to checked settings and samples."""
