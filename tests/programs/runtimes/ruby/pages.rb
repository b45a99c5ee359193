# Usage: pages.rb BITS FLAGS MARKS. No header describes the collector's pages, so this prints what
# those offsets say of live and of dead objects, before a sweep and after it.
require "fiddle"

BITS, FLAGS, MARKS = ARGV.map(&:to_i)

def state(address)
  offset = address % (1 << BITS)
  page = Fiddle::Pointer.new(Fiddle::Pointer.new(address - offset)[0, 8].unpack1("Q"))
  [page[FLAGS] & 1, page[MARKS + offset / 40 / 8] >> offset / 40 % 8 & 1]
end

def commonest(addresses) = addresses.map { |address| state(address) }.tally.max_by(&:last).first

objects = Array.new(200_000) { Object.new }
dead, live = objects.each_slice(2).first(100_000).last(5000).transpose.map do |half|
  half.sample(20).map { |object| Fiddle.dlwrap(object) }
end
objects = objects.each_slice(2).map(&:last)
GC.start(immediate_sweep: false)
p [commonest(live), commonest(dead)]
GC.start
p commonest(live).first
