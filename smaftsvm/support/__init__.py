"""Array types, argument checks, linear algebra and parallel work."""
