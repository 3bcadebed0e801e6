"""Readers of the files that users bring, and the writer of recordings. Every reader applies the allow-list."""
