"""What the parts say to one another: each format, how it is signed, and how it is checked."""
