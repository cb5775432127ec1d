fn main() {
    rushmem_build::kernels("ping-pong-kernel");
}
