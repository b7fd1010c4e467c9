"""Read and write SparseTensors."""
