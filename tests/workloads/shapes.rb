# Stacks of known shapes, each of which is printed as caller_locations sees it. Each takes 60 ms of CPU time.
def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

def spin
  puts caller_locations.reverse.map { |place| "#{place.label}:#{place.lineno}" }.join(";")
  stop = now + 0.06
  while now < stop
    x = i = 0
    while (i += 1) < 5000
      x = (x * 31 + i * 7 + (x >> 3)) & 0xffff # the hot line
    end
  end
end

module Shapes
  class Shape
    def initialize = area
    def area = "text" =~ /x/ && spin
    def self.each = [1].each_slice(1) { spin }
  end

  module Mixin
    def mixed = spin
  end
end

def down(depth) = depth > 0 ? down(depth - 1) : spin

def long
  eval("#{"x = 1; x += 1\n" * 200}spin\n#{"x += 1\n" * 50}", nil, "long.rb", 1)
end

# On a busy machine, pcollect is late to see a new interpreter.
sleep 0.1
Shapes::Shape.new
Shapes::Shape.each
Object.new.extend(Shapes::Mixin).mixed
Thread.new { spin }.join
Fiber.new { spin }.resume
down(1000)
long
