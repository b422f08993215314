"""Arrays, frames, files and arguments, checked and put into one form."""
