# Takes lines of layouts.c as arguments, and prints each one's value as RJIT has it.
C = RubyVM::RJIT::C

ARGV.each do |line|
  name, members = line.delete_prefix("struct ").split
  next puts(C.const_get(name)) if name.start_with?("VM_")

  type = C.send(name)
  next puts(type.size) unless members

  object = members.split(".")[0...-1].reduce(type.new(4096)) { |outer, member| outer.send(member) }
  last = members.split(".").last.to_sym
  puts object.to_i - 4096 + (object.class.respond_to?(:offsetof) ? object.class.offsetof(last) : 0)
end
