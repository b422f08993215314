"""What the command line shows and saves: findings, an HTML page, and files written safely."""
