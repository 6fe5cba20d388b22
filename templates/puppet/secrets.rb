# Notes what a compile marks as Sensitive or decrypts, so that dnsb can hide it.
# A template may unwrap a Sensitive value, and what eyaml decrypts is plain text from the start.
module DnsbSecrets
  class << self
    # Adds those of the block to `found`, which so has them even if the block raises.
    def collect(found)
      Thread.current[:dnsb_secrets] = found
      yield
    ensure
      Thread.current[:dnsb_secrets] = nil
    end

    def note(value)
      case value
      when Hash then value.each_value { |inner| note(inner) }
      when Array then value.each { |inner| note(inner) }
      when String, Numeric then Thread.current[:dnsb_secrets]&.push(value.to_s.dup.force_encoding('UTF-8').scrub)
      end
      value
    end
  end

  Puppet::Pops::Types::PSensitiveType::Sensitive.prepend(Module.new do
    def initialize(value)
      super(DnsbSecrets.note(value))
    end
  end)

  begin
    require 'hiera/backend/eyaml/parser/encrypted_tokens'
    Hiera::Backend::Eyaml::Parser::EncToken.prepend(Module.new do
      def to_plain_text
        DnsbSecrets.note(super)
      end
    end)
  rescue LoadError
    # Without the gem nothing is decrypted.
  end
end
