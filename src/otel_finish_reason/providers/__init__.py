"""Adapters for providers' APIs: a request, a reply or a stream event in, facts out."""
