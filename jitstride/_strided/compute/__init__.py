"""What tensors compute, as functions of ndarrays of any layouts."""
