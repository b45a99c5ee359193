//! Allocates known numbers of blocks on command, through Rust's default allocator.

const SMALL: usize = 96;
const LARGE: usize = 300 << 10;

macro_rules! blocks {
    ($name:ident, $size:expr, $keep:expr) => {
        #[no_mangle]
        #[inline(never)]
        fn $name(count: usize, held: &mut Vec<Vec<u8>>) -> usize {
            for _ in 0..count {
                let block = Vec::<u8>::with_capacity($size);
                // So that the compiler cannot leave the allocation out.
                unsafe { std::ptr::read_volatile(&block.as_ptr()) };
                if $keep {
                    held.push(block);
                }
            }
            count * $size
        }
    };
}
blocks!(keep_small, SMALL, true);
blocks!(keep_large, LARGE, true);
blocks!(churn_small, SMALL, false);
blocks!(churn_large, LARGE, false);

fn main() {
    let mut held = Vec::with_capacity(1 << 21);
    for line in std::io::stdin().lines().map(Result::unwrap) {
        let (name, count) = line.split_once(' ').unwrap();
        let count = count.parse().unwrap();
        let bytes = match name {
            "keep_small" => keep_small(count, &mut held),
            "keep_large" => keep_large(count, &mut held),
            "churn_small" => churn_small(count, &mut held),
            _ => churn_large(count, &mut held),
        };
        println!("done {} {}", std::process::id(), bytes);
    }
}
