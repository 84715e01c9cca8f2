# Tiny calls that take turns. One side has many more variables, so the other overwrites little of its frames.
# The argument is CPU seconds.
def left_inner(x) = (a = b = c = d = e = x; a + e)
def right_inner(x) = x - 1

def left_outer(x) = left_inner(x) + 1
def right_outer(x) = right_inner(x) + 2
def calls_c(x) = (a = b = c = d = e = f = g = h = i = j = k = l = x; x.gcd(3))

def driver
  i = 0
  i = right_outer(calls_c(right_outer(left_outer(i))) + i) while i < 1000
end

# On a busy machine, pcollect is late to see a new interpreter.
sleep 0.1
stop = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) + ARGV[0].to_f
20.times { driver } while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < stop
