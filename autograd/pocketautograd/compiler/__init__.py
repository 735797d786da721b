"""trace → simplify → fuse → plan memory → loops → LLVM or C."""
