"""What the client of any archive needs: retries, saved pages and a way past proxies."""
