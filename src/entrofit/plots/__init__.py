"""Pictures of fits. They read only public members, and matplotlib loads only with them."""
