from django import template

from quotas.engine import resources

register = template.Library()


@register.filter
def amount(value: int, resource: str) -> str:
    return resources.say_amount(resource, value)


@register.filter
def size(demand: resources.Resources) -> str:
    """`2 CPU · 4 GiB · 3 pods`, leaving out what is zero."""
    say = {resources.MEMORY: resources.say_amount}
    parts = (
        say.get(name, resources.say)(name, demand[name]) for name in resources.names_in(demand) if demand.get(name)
    )
    return " · ".join(parts)
