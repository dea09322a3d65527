"""Read providers' replies as they arrive. Only `clients` knows what carries them."""
