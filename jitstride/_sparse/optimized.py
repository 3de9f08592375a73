class OptimizedOperator: pass
