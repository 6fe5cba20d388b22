# Loaded into `puppet apply` on a masterless node, by observer.rb. It does for the compile what preview.rb does on a server.
require_relative 'compile_log'

module Masterless
  EXPORTED = Puppet::Pops::Issues.issue(:DNSB_EXPORTED) { 'exported resources need a PuppetDB, and this node is masterless' }

  module Application
    private

    def get_node
      super.tap do |node|
        node.environment = Puppet[:environment] if Observer.question['overrule']
        node.classes = [] if Observer.question['manifest']
      end
    end
  end

  module Facts
    def find(request)
      given = Observer.question['facts'] or return super
      Puppet::Node::Facts.new(request.key, given)
    end
  end

  module Compiler
    def find(request)
      node = request.options[:use_node]
      Observer::ANSWER[:environment] = node.environment.name
      finish(facts: JSON.parse(node.facts.render(:json))) if Observer.purpose == 'facts'
      catalog = CompileLog.attach(request.key, Observer.question['lookup']) { super(request) }
      data = JSON.parse(Puppet.override(rich_data: true) { catalog.filter(&:virtual?).to_json }, max_nesting: false)
      Observer.note_catalog(data.update('dnsb_log' => CompileLog.of(catalog)))
      Observer.purpose == 'publish' ? finish(catalog: data) : catalog
    rescue StandardError, ScriptError => e
      Observer::ANSWER[:failure] = e.message
      raise
    end

    private

    def finish(answer)
      Observer::ANSWER.update(answer)
      exit
    end
  end

  # Puppet only warns, and applies what is left.
  module Evaluator
    def optionally_fail(issue, semantic, *)
      return super if Puppet[:storeconfigs] || !issue.issue_code.start_with?('RT_NO_STORECONFIGS')

      super(EXPORTED, semantic)
    end
  end

  module Log
    def compiling?
      CompileLog.listening?
    end
  end

  require 'puppet/indirector/catalog/compiler'
  require 'puppet/indirector/facts/facter'
  Puppet::Application::Apply.prepend(Application)
  Puppet::Node::Facts::Facter.prepend(Facts)
  Puppet::Resource::Catalog::Compiler.prepend(Compiler)
  Puppet::Pops::Evaluator::EvaluatorImpl.prepend(Evaluator)
  Observer.singleton_class.prepend(Log)
end
