# shellcheck shell=bash
# needs: ruby
run ruby <<'END'
require "timeout"; $stdout.sync = true
p 4.times.map { |i| Thread.new { (1..300_000).sum { |n| n % (i + 2) } } }.map(&:value)
p Enumerator.new { |out| 50_000.times { |n| out << n } }.then { |e| 50_000.times.sum { e.next } }
def deep = deep + 1
begin; deep; rescue SystemStackError; puts "too deep"; end
begin; Timeout.timeout(0.1) { loop {} }; rescue Timeout::Error; puts "timed out"; end
Process.wait fork { exit 3 }; p $?.exitstatus, `echo child`
END
