kernels += {
}
