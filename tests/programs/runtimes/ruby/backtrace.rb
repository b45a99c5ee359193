# Leaves a thread asleep under every kind of frame, and prints Ruby's own backtrace of it.
$stdout.sync = true

module Outer
  module Mixin
    def mixed = [1].map { [2].sort_by { rescuing } }
  end

  class Inner
    include Mixin

    def self.start = new.renamed

    def original
      "sets $~" =~ /s/
      mixed
    end
    alias renamed original

    def rescuing
      raise "caught"
    rescue RuntimeError
      a_method_whose_name_is_too_long_to_be_kept_within_its_string
    end

    def a_method_whose_name_is_too_long_to_be_kept_within_its_string = made
    define_method(:made) { Class.new { def nameless = Outer.tool }.new.nameless }
  end

  def self.tool = Mutex.new.synchronize { LONE.alone }
end

LONE = Object.new
def LONE.alone = Tall.new + 1

# Its line table needs several blocks of the index.
class Tall
  class_eval "def +(other)\n#{"other += 1\n" * 400}last\n#{"other += 1\n" * 9}end", "tall.rb", 1
end

def last = eval("sleep", binding, "evaluated.rb", 7)

thread = Thread.new { Outer::Inner.start }
sleep 0.01 until thread.status == "sleep"
thread.backtrace_locations.reverse_each { |at| puts "at\t#{at.label}\t#{at.path}\t#{at.lineno}" }
puts "ready"
sleep
