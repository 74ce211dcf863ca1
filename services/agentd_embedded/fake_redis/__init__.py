"""fakeredis as a durable server, for machines with no redis-server."""
