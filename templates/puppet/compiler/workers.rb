# A process for each environment, which warms up, and a fork of it for each node, which leaves nothing behind.
module Workers
  # A node that a classifier keeps moving is in no environment.
  MOVES = 3
  LATE = 'the compile did not end, so it was stopped'.freeze
  Job = Struct.new(:number, :pid, :started, :said, :late)

  class << self
    attr_reader :stopped_at

    def compile_all(nodes)
      waiting = nodes.each_index.group_by { |number| nodes[number]['environment'] }
      (MOVES + 1).times do
        waiting = waiting.flat_map { |name, numbers| in_environment(name, numbers, nodes) }
                         .group_by(&:last).transform_values { |moves| moves.map(&:first) }
      end
      waiting.each_value { |numbers| numbers.each { |number| failed(number, 'the classifier keeps changing its environment') } }
      gather(nodes.size)
    end

    private

    # Gives each node that its classifier puts elsewhere, with that environment.
    def in_environment(name, numbers, nodes)
      moves = "#{WORK}/moves"
      pid = fork do
        File.binwrite(moves, Marshal.dump(run(name, numbers.dup, nodes)))
        exit!(0)
      end
      return Marshal.load(File.binread(moves)) if Process.wait2(pid).last.success?

      abort "the compiler of the environment '#{name}' failed"
    end

    def run(name, numbers, nodes)
      WarmUp.start(name, rehearsal: numbers.size > 2 * Etc.nprocessors)
      @longest, @hung, jobs, moves = 0, 0, {}, []
      until numbers.empty? && jobs.empty?
        jobs.store(*start(numbers.shift, nodes, name)) while numbers.any? && jobs.size < Etc.nprocessors
        (IO.select(jobs.keys, nil, nil, 1)&.first || []).each do |pipe|
          next if read(pipe, jobs[pipe])

          job = jobs.delete(pipe)
          outcome = finish(job)
          moves << [job.number, outcome[:moved]] if outcome[:moved]
          WarmUp.learn(outcome[:loaded] || []) if numbers.size > 1
        end
        jobs.each_value { |job| stop(job) if now - job.started > limit }
      end
      File.write("#{WORK}/plugins-#{name}.json", JSON.generate(Inventory.plugins(name))) if REQUEST['full']
      moves
    end

    def start(number, nodes, environment)
      reader, writer = IO.pipe
      pid = fork do
        Process.setpgid(0, 0)
        trap(:USR1) { (@stopped_at = Places.here) && raise(Interrupt) }
        # A collection would copy each page that is shared with the parent. Only a long compile needs one.
        GC.disable
        Thread.new { sleep(2) && GC.enable }
        answer = NodeCompile.new(nodes[number]).answer(environment)
        File.write(path(number), JSON.generate(answer, max_nesting: false)) unless answer[:moved]
        writer.puts([Marshal.dump(moved: answer[:moved], loaded: WarmUp.missed)].pack('m0'))
        exit!(0)
      end
      writer.close
      [reader, Job.new(number, pid, now, +'')]
    end

    # False once the job has said all. A process that it left behind may hold the pipe open.
    def read(pipe, job)
      part = pipe.read_nonblock(1 << 16, exception: false)
      job.said << part if part.is_a?(String)
      return true unless part.nil? || job.said.end_with?("\n")

      pipe.close
      false
    end

    def finish(job)
      status = Process.wait2(job.pid).last
      if job.said.end_with?("\n")
        @longest = [now - job.started, @longest].max unless job.late
        return Marshal.load(job.said.unpack1('m'))
      end
      how = status.signaled? ? "was killed by SIG#{Signal.signame(status.termsig)}" : "exited with status #{status.exitstatus}"
      failed(job.number, job.late ? LATE : "the compiler #{how}")
      {}
    end

    # Code that hangs for a few nodes mostly does for all, and they cannot each have the whole time.
    def limit
      @hung < 2 ? REQUEST['seconds'] : [[10 * @longest, 5].max, REQUEST['seconds']].min
    end

    # First so that it can say where it is.
    def stop(job)
      return (Process.kill(:KILL, -job.pid) if now - job.late > 3) if job.late

      @hung += 1
      job.late = now
      Process.kill(:USR1, job.pid)
    rescue Errno::ESRCH
      # It has just ended.
    end

    def failed(number, message)
      File.write(path(number), JSON.generate(error: { message: message, places: [] }))
    end

    def gather(count)
      File.open("#{WORK}/answer.json", 'w') do |answer|
        answer << '{"nodes":['
        count.times { |number| IO.copy_stream(path(number), answer << (number.zero? ? '' : ',')) }
        plugins = Dir.glob('plugins-*.json', base: WORK).map do |file|
          "#{file[/-(.*)\./, 1].to_json}:#{File.read("#{WORK}/#{file}")}"
        end
        answer << '],"plugins":{' << plugins.join(',') << '}}'
      end
    end

    def path(number)
      "#{WORK}/#{number}.json"
    end

    def now
      Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end
  end
end
