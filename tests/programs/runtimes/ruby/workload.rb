# Usage: workload.rb SCENARIO. A comment after two spaces names a line for the tests.
$stdout.sync = true
Warning[:experimental] = false

module Geometry
  class Shape
    def área(count)
      total = 0
      total += count * 3 % 7 while (count -= 1) > 0  # area
      total
    end

    def self.build(count)
      [new, "#{count}" * 40]
    end
  end
end

module Checked
  def check(count)
    raise ArgumentError, "odd" if count.odd?

    Geometry::Shape.new.área(800)
  rescue ArgumentError
    Geometry::Shape.new.área(800)  # rescued
  end
end

class Report
  include Checked

  def key(row)
    "#{row}" =~ /\d/
    Geometry::Shape.build(row)
    check(row)  # key
  end

  def rank(tables)
    tables.each do |rows|  # each
      rows.sort_by { |row| key(row) }  # sort_by
    end
  end
end

def sandwich
  loop { Report.new.rank([[*1..20]] * 5) }
end

def heavy(count)
  count -= 1 while count > 0
end

def light(count)
  count -= 1 while count > 0
end

def shares
  until $stdin.wait_readable(0)
    heavy(600_000)
    light(200_000)
    Geometry::Shape.new.área(120_000)
  end
end

def stackprof
  require "stackprof"
  require "io/wait"
  frames = StackProf.run(mode: :cpu, interval: 1000) { shares }[:frames]
  frames.each_value { |frame| puts "stackprof #{frame[:samples]} #{frame[:name]}" }
end

def waiting(queue)
  queue.pop  # waiting
end

def napping
  sleep  # napping
end

def threads
  Thread.new { waiting(Queue.new) }
  Thread.new { Fiber.new { napping }.resume }
  2.times { Thread.new { sandwich } }
  napping
end

def produce(yielder)
  loop { yielder << Geometry::Shape.new.área(2000) }
end

def consume(numbers)
  loop do
    numbers.next
    light(4000)
  end
end

def fibers
  consume(Enumerator.new { |yielder| produce(yielder) })
end

def ractors
  Ractor.new { loop { heavy(10_000) } }
  Ractor.new { loop { light(10_000) } }
  Ractor.new { napping }
  sleep
end

def descend(depth)
  depth.zero? ? sandwich : descend(depth - 1)
end

def deep = descend(500)
def too_deep = descend(2000)

def forked
  Process.wait(fork { sandwich })
end

def allocate
  loop { ($kept ||= []).push("x" * 100_000).shift($kept.size / 100) }
end

def call_even(object) = object.send(object.class.instance_methods(false).first)
def call_odd(object) = object.send(object.class.instance_methods(false).first)
def load_even(text) = RubyVM::InstructionSequence.compile(text, "even.rb").eval
def load_odd(text) = RubyVM::InstructionSequence.compile(text, "odd_.rb").eval

# The two kinds of class are alike but for their names, and keep getting each other's memory.
def churn(kind, number)
  send("load_#{kind}", <<~RUBY)
    class #{kind.capitalize}#{number % 3}
      light(2000)
      def #{kind}_#{number % 10} = [1].each { light(4000) }
    end
  RUBY
  name = "#{kind.capitalize}#{number % 3}"
  send("call_#{kind}", Object.const_get(name).new)
  Object.send(:remove_const, name)
end

def collecting
  GC.auto_compact = true
  done = Thread.new { $stdin.gets }
  sum = 0
  0.step do |number|
    churn(rand < 0.5 ? "even" : "odd", number)
    sum += Array.new(200) { |i| i.to_s }.size
    GC.start(immediate_sweep: false) if number % 40 == 0
    GC.compact if number % 500 == 250
    abort "the sum is wrong" if sum != 200 * (number + 1)
    break unless done.alive?
  end
  puts "done"
end

puts "ready"
send(ARGV[0])
