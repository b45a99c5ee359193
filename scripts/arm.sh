# shellcheck shell=bash
# What the scripts for ARM share. Source it after common.sh.

# Sets the names that go with Debian's armhf or arm64.
# shellcheck disable=SC2034 # for the scripts
choose_arm() {
    case ${1:-} in
    armhf) triplet=arm-linux-gnueabihf kernel=linux-image-armmp arm_cflags= ;;
    arm64) triplet=aarch64-linux-gnu kernel=linux-image-arm64 arm_cflags=-mbranch-protection=standard ;;
    *) die "the first argument must be armhf or arm64" ;;
    esac
    architecture=$1
    arm_directory=$PWD/build-arm/$architecture
    # The compilers' packages without a version in their name would remove gcc-multilib.
    scripts/install-packages build-essential
    gcc_version=$(gcc -dumpversion)
}

# cross_options SYSROOT CFLAGS
# Installs the compiler, and sets `options` to those that configure needs.
# shellcheck disable=SC2034 # for the scripts
cross_options() {
    scripts/install-packages build "gcc-$gcc_version-$triplet" "libc6-dev-$architecture-cross"
    options=(--enable-werror "--host=$triplet" "CC=$triplet-gcc-$gcc_version --sysroot=$1"
        "CFLAGS=$2 $arm_cflags"
        "PKG_CONFIG=env PKG_CONFIG_SYSROOT_DIR=$1 PKG_CONFIG_LIBDIR=$1/usr/lib/$triplet/pkgconfig pkg-config")
}
