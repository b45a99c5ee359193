# Runs one short-lived thread for each line of input.
$stdout.sync = true
large = 7**20_000
puts "ready"
$stdin.each_line do
  Thread.new { 1000.times { large * large } }.join
  puts "ended"
end
