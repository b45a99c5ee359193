//! Spins in a Rust method with a function inlined into it.
mod physics {
    pub struct Body(pub u64);

    #[inline(always)]
    fn pull(mass: &mut u64, step: u64) {
        unsafe { std::ptr::write_volatile(mass, std::ptr::read_volatile(mass) ^ step) }
    }

    impl Body {
        #[inline(never)]
        pub fn advance(&mut self, steps: u64) {
            for step in 0..steps {
                pull(&mut self.0, step);
            }
        }
    }
}

fn main() {
    let mut body = physics::Body(1);
    let steps = std::env::args().count() as u64 * 1_000_000;
    println!("ready");
    loop {
        body.advance(steps);
    }
}
