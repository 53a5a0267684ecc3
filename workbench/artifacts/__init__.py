"""What a file is, judged by its contents."""
