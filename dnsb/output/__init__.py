"""The generated project on disk: what is kept, what differs, and how it is written."""
