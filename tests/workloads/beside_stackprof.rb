# Turns a manual into HTML for 2 s under stackprof, and prints the share of its samples that each method is in.
require "rdoc"
require "stackprof"

def work(text)
  stop = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) + 2
  RDoc::Markdown.parse(text).accept(RDoc::Markup::ToHtml.new(RDoc::Options.new)) while
    Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < stop
end

text = "# Title\n\nSome *text* with `code` and [a link](page.md).\n\n- one\n- two\n\n" * 20
profile = StackProf.run(mode: :cpu, interval: 1000, ignore_gc: true) { work(text) }
frames = profile[:frames].values
all = frames.find { |frame| frame[:name] == "Object#work" }[:total_samples]
frames.each { |frame| puts "#{frame[:name]} #{frame[:total_samples].fdiv(all)}" }
