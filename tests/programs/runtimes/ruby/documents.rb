# documents.rb SECONDS
# Has RDoc document a part of Ruby's library for that long, and prints each distinct result.
require "digest"
require "rdoc/rdoc"
require "tmpdir"

library = RbConfig::CONFIG["rubylibdir"]
deadline = Time.now + ARGV[0].to_f
results = []
begin
  Dir.mktmpdir do |folder|
    RDoc::RDoc.new.document(["--quiet", "--ri", "--root", library, "--op", "#{folder}/ri",
                             "#{library}/set.rb", "#{library}/net"])
    pages = Dir["#{folder}/**/*.ri"].sort.map { |path| File.binread(path) }
    abort "there are too few pages" if pages.size < 100
    results |= [Digest::SHA256.hexdigest(pages.join)]
  end
end while Time.now < deadline
puts results.sort.join(" ")
