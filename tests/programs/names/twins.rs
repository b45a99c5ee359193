//! Identical functions, which rustc merges.
use std::hint::black_box;

macro_rules! twin {
    ($(#[$attribute:meta])* $name:ident, $operator:tt) => {
        $(#[$attribute])*
        #[inline(never)]
        pub fn $name(count: u64) -> u64 {
            (0..count).fold(0, |sum, i| black_box(sum $operator i))
        }
    };
}

twin!(apple, +);
twin!(berry, +);
twin!(#[no_mangle] cherry, ^);
twin!(#[no_mangle] damson, ^);
