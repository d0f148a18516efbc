"""What a person says about who is who: answers, edits and audits."""
