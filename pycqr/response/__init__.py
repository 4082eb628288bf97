"""The response: what is known of its values, its latent scale, and curves of its quantiles."""
