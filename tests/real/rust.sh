# shellcheck shell=bash
cat >main.rs <<'END'
fn deep(n: u64) -> u64 { let a = [n; 99]; if n == 0 { 0 } else { deep(n + 1) + a[n as usize % 99] } }
fn main() {
    println!("{}", std::thread::spawn(|| panic!("expected")).join().is_err());
    println!("{:?}", std::process::Command::new("false").status().unwrap().code());
    deep(1);
}
END
run rustc main.rs
run ./main 2>&1 | sed -E 's/ \([0-9]+\)//' # newer releases give the thread's id
