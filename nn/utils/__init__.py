"""Internal helpers of `nn`. None of them imports a layer, so `Module` can use them all."""
