// The main thread waits for the standard library's mutex.
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

static LOCK: Mutex<u64> = Mutex::new(0);
static IS_HELD: AtomicBool = AtomicBool::new(false);
static IS_WANTED: AtomicBool = AtomicBool::new(false);
const FUTEX: &str = if cfg!(target_arch = "x86_64") { "202 " } else { "98 " };

fn wait_until(condition: impl Fn() -> bool) {
    while !condition() {
        thread::sleep(Duration::from_millis(1));
    }
}

#[inline(never)]
#[no_mangle]
fn take_lock() {
    *LOCK.lock().unwrap() += 1;
}

fn main() {
    thread::spawn(|| {
        let _guard = LOCK.lock().unwrap();
        IS_HELD.store(true, SeqCst);
        wait_until(|| IS_WANTED.load(SeqCst));
        wait_until(|| fs::read_to_string("/proc/self/syscall").unwrap().starts_with(FUTEX));
        thread::sleep(Duration::from_millis(100));
    });
    wait_until(|| IS_HELD.load(SeqCst));
    let before = Instant::now();
    IS_WANTED.store(true, SeqCst);
    take_lock();
    println!("waited {}", before.elapsed().as_nanos());
    io::stdin().read_line(&mut String::new()).unwrap();
}
