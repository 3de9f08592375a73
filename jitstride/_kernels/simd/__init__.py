"""All hand-written LLVM IR. It uses generic vector types only, which LLVM lowers for any CPU."""
