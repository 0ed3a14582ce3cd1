"""Each method's public function, beside its algorithm."""
