"""Users' files in; saved fits in and out."""
